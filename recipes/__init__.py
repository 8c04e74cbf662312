"""The shipped recipes. The first line of each is its entry in `optk recipes`."""

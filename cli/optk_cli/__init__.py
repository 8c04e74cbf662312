"""The optk command line. Nothing else prints."""

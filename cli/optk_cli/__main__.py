"""`python -m optk_cli`."""

from optk_cli.main import main

main()

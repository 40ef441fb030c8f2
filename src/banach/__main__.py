"""`python -m banach`."""

from banach.cli import main

main()

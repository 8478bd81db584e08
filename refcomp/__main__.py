"""`python -m refcomp` is the `refcomp` command."""

from refcomp.cli import main

if __name__ == "__main__":
    main()

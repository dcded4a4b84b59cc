"""`python -m cutline`, for where the command is not on the path."""

from cutline.cli.main import main

if __name__ == "__main__":
    main()

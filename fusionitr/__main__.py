"""``python -m fusionitr`` is the ``fusionitr`` command."""

from fusionitr.cli import main

if __name__ == "__main__":
    main(prog_name="fusionitr")

"""`python -m cupyops` checks every op. Given a program, it runs that with the accelerator on."""

import sys

if __name__ == "__main__":
    if sys.argv[1:]:
        from .accelerator import command

        command.main(sys.argv[1:])
    else:
        from . import self_check

        sys.exit(self_check.main())

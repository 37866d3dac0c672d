"""`python -m service` is the lockstep command."""

import sys

from service.cli.main import main

sys.exit(main())

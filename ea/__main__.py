import os
import sys

from ea.cli import main

if __name__ == "__main__":
    # `python -m` puts the working folder first, where a model.py of the user's would hide our package of that name.
    if not sys.flags.safe_path and sys.path[0] != os.path.dirname(os.path.dirname(__file__)):
        del sys.path[0]
    main()

"""``python -m decision_node`` is ``decision-node``."""

from decision_node.cli.main import main

if __name__ == "__main__":
    main()

"""`python -m gridrl_agents` is the `gridrl` command."""

from gridrl_agents.cli import main

if __name__ == "__main__":
    main()

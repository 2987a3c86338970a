"""Where the engine runs: its packages, a private environment for them, and another interpreter."""

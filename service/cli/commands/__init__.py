"""One module a command. Its docstring is its help; it defines configure() and run()."""

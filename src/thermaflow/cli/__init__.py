"""The command line: parse, wire the layers together, turn errors into exit codes."""

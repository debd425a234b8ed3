"""Judges that run one program against its row's assertions, stdin tests or database."""

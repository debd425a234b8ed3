"""Self-contained HTML pages (run report, experiment, translation): their templates, stylesheet and highlighting."""

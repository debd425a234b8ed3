"""Self-contained HTML pages (runs, dataset, experiment, translation): their templates, stylesheet and highlighting."""

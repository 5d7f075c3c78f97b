"""Self-contained HTML pages: the report on runs, and the inspection of one recording."""

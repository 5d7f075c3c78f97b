"""Analysis of results: queries, statistics, tables, the ASPG fit and plots."""

"""`harness inspect`: an interactive page that plays one recording and shows its errors."""

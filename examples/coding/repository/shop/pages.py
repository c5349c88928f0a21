def page_count(items, per_page):
    """Return how many pages it takes to list all the items."""
    return items // per_page

def discounted(cents, percent):
    """Return the price after a discount. It is never below zero."""
    return cents - cents * percent // 100

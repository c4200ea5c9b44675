"""What all results share."""


class Result:
    """Text, JSON, a page, a plot and a data frame are views of one result."""

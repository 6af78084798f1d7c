"""From a request to a plan in which no work stands twice."""

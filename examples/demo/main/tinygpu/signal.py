def moving_average(xp, x, window):
    sums = xp.cumsum(x, dtype="float64")
    return (sums[window:] - sums[:-window]) / window

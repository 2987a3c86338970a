"""What every report shares: the HTML page, the look of figures and maps, colours, and the writing of numbers.

Each subject writes its own reports with these. `page` and `maps` load matplotlib, which is slow, so they are imported
only where a report is asked for. `text` and `colours` need only the standard library, so that QGIS's start-up can load
them.
"""

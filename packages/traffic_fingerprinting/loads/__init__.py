"""Where page loads start in a capture, and which sites they hold, learned from single visits.

`scenes` merges visits into captures and `marks` reads them. `matcher` scores the sites in any
stretch of traffic, `onsets` says where loads begin, and `crowd` sets the thresholds for overlaps.
"""

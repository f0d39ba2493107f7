"""Results for people: one offline HTML page, and the files for a paper."""

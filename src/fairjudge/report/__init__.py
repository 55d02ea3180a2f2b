"""What people read. Nothing here decides anything: it words the figures and findings of a result.

`survey` words a job before it starts. `verdict` adds the sentences that `result.json` stores.
`summary` and `tables` say what a finished result shows, and `terminal` and `page` render that as
text and as HTML. The `study_` modules make a study's tables and plots.
"""

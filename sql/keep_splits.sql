-- Put the rows of `kept` back in the splits that an earlier run gave them.
UPDATE splits SET split = kept.split FROM kept WHERE splits.row_id = kept.row_id;

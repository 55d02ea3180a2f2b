"""The paper's four data sets: finding, downloading and cleaning them."""

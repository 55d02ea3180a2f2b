PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-slow lint install constraints

demo: $(INSTALLED)
	$(BIN)/fairjudge demo

# Three at once keep two cores busy, because tests often wait for a server.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"fairjudge needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Pin whatever is installed now. Run the tests before committing the result.
constraints:
	{ echo '# The versions that the tests were run with. `make constraints` writes this file.'; \
	  $(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//'; } > constraints.txt

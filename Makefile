PYTHON ?= python3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
INSTALLED := .venv/.installed
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
PIP_INSTALL := $(BIN)/pip install --constraint constraints.txt

.PHONY: demo test test-slow lint install constraints

demo: $(RUNNABLE)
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

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"fairjudge needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# Without the test tools. On Linux, PyPI's torch brings CUDA with it, which only a GPU needs.
$(RUNNABLE): pyproject.toml constraints.txt | $(BIN)/pip
	@if [ "$$(uname)" = Linux ] && ! $(BIN)/pip show --quiet torch 2>/dev/null; then \
	  if command -v nvidia-smi >/dev/null || ! { \
	    echo "There is no NVIDIA GPU, so this fetches torch's CPU build, about 200 MB."; \
	    $(PIP_INSTALL) --no-deps --retries 1 --index-url $(TORCH_CPU_INDEX) torch; }; then \
	    echo "This downloads PyPI's torch with CUDA's libraries, several GB. Ctrl-C stops it."; \
	  fi; \
	fi
	$(PIP_INSTALL) --editable .
	touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[dev]'
	touch $(RUNNABLE) $@

# Pin whatever is installed now. Run the tests before committing the result.
constraints:
	{ echo '# The versions that the tests were run with. `make constraints` writes this file.'; \
	  $(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//'; } > constraints.txt

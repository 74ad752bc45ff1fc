PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/ical train jobs/digits.yaml

# ARGS reaches pytest: make test ARGS='-m "not slow"'
test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# TEXT_DATA holds mr/, cr/, subj/, mpqa/ and trec/. Without it they are downloaded.
bench: install
	for name in text_cnn text_backbones text_scaling; do \
		$(BIN)/python -m benchmarks.$$name $(if $(TEXT_DATA),--data '$(TEXT_DATA)') || exit; \
	done

# Every target sets up what it needs, inside this folder.
BIN := .venv/bin
UV := $(shell command -v uv || echo .tools/bin/uv)
export UV_COMPILE_BYTECODE := 1

.PHONY: demo test studies check benchmark

demo: .venv/has-graphs
	$(BIN)/covertly demo --out out/demo

test: .venv/has-dev
	$(BIN)/pytest -n 2 --dist loadfile

studies: .venv/has-dev
	$(BIN)/pytest -n 2 -m study

# mypy cannot follow the package mapping in pyproject.toml, so it reads links in the installed shape.
check: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typecheck && mkdir -p .typecheck/covertly
	ln -s "$(CURDIR)"/covertly/* "$(CURDIR)"/fitting "$(CURDIR)"/inference "$(CURDIR)"/models .typecheck/covertly/
	cd .typecheck && ../$(BIN)/mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache -p covertly

benchmark: .venv/has-benchmarks
	$(BIN)/python benchmarks/speed.py

.venv/has-%: pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[$*]"
	touch $@

$(BIN)/python: | $(UV)
	$(UV) venv --quiet .venv

.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv

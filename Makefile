# Every target sets up what it needs, inside this folder.
BIN := .venv/bin
UV := $(shell command -v uv || echo .tools/bin/uv)
export UV_COMPILE_BYTECODE := 1

# The published data sets are downloaded, unless there is a copy beside this folder.
ifneq ($(wildcard ../shared/data/original),)
export COVERTLY_DATA ?= $(abspath ../shared/data/original)
endif

.PHONY: demo lab test notebooks studies check docs pictures package benchmark

demo: .venv/has-graphs
	$(BIN)/covertly demo --out out/demo

lab: .venv/has-notebooks
	$(BIN)/jupyter lab --notebook-dir=. notebooks/1_bayes_rule.ipynb

test: .venv/has-dev
	$(BIN)/pytest -n 2 --dist loadfile

# Leaves the notebooks that it ran in out/notebooks.
notebooks: .venv/has-dev
	$(BIN)/pytest -n 2 -m slow

studies: .venv/has-dev
	$(BIN)/pytest -n 2 -m study

# mypy cannot follow the package mapping in pyproject.toml, so it reads links in the installed shape.
check: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typecheck && mkdir -p .typecheck/covertly
	ln -s "$(CURDIR)"/covertly/* "$(CURDIR)"/fitting "$(CURDIR)"/inference "$(CURDIR)"/models .typecheck/covertly/
	cd .typecheck && ../$(BIN)/mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache -p covertly

# The source is this whole folder, so that one link works both on the site and in the repository.
docs: .venv/has-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs --doctree-dir out/doctrees . out/site
	@echo "Open out/site/docs/index.html"

# Needs the Graphviz program.
pictures: .venv/has-graphs
	$(BIN)/python docs/draw.py

package: | $(UV)
	UV="$(abspath $(UV))" bash .ci/install pip wheel 3.13
	UV="$(abspath $(UV))" bash .ci/install uv git 3.12 --resolution lowest-direct

benchmark: .venv/has-benchmarks
	$(BIN)/python benchmarks/speed.py

.venv/has-%: pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[$*]"
	touch $@

$(BIN)/python: | $(UV)
	$(UV) venv --quiet .venv

# From another folder, because here pyenv refuses to start until it has the Python in .python-version.
.tools/bin/uv:
	cd / && python3 -m pip install --quiet --target "$(CURDIR)/.tools" uv

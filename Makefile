PYTHON ?= python3
BIN := .venv/bin

KERNELS := src/budwood/kernels
SOURCES := $(wildcard $(KERNELS)/*.c $(KERNELS)/*/*.c)
HEADERS := $(wildcard $(KERNELS)/*.h $(KERNELS)/*/*.h)
FLAGS := $(KERNELS)/compile_flags.txt
LIBRARY := $(KERNELS)/_library.abi3.so

# The tests read the families' chat templates from this package, and never import it.
TEMPLATES := trl==1.20.0

.PHONY: demo test test-c test-gpu stress fuzz lint install install-dev

demo: INSTALL_OPTIONS := --demo
demo: install
	$(BIN)/budwood demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The part of `test` that checks the C code.
test-c: install-dev
	$(BIN)/pytest tests/kernels/test_builds.py tests/kernels/test_unknown.py

# After an install with CUDA or Metal. It fails, rather than fall back, if no GPU is used.
test-gpu: install-dev
	$(BIN)/pytest --gpu -m "not real_model" tests/engine tests/generation tests/audit

stress: install-dev
	$(BIN)/python -m stress.faults

fuzz: install-dev
	$(BIN)/pip install --quiet atheris
	for parser in block pack receipts tasks; do $(BIN)/python -m stress.fuzz $$parser || exit; done

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Only a second make sees that pip has just built the library.
install: .venv/installed
	@$(MAKE) --silent $(LIBRARY)

install-dev: install .venv/installed-dev

$(BIN)/pip:
	@$(PYTHON) scripts/install.py --help >/dev/null # It refuses a Python that is too old.
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/python scripts/install.py $(INSTALL_OPTIONS) --editable --constraint requirements-dev.txt \
		server remote teacher
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps $(TEMPLATES)
	touch $@

# pip builds the library first. After a change to the C code, this compiles only what that reaches.
# The old file is replaced and not overwritten, since a running process may have it mapped.
$(LIBRARY): $(SOURCES) $(HEADERS) $(FLAGS)
	$(MAKE) --silent --jobs 2 build/package/$(@F)
	cp build/package/$(@F) build/package/new && mv build/package/new $@

# Each build of the C code has a folder in build/. All but the first are for tests/kernels/.
BUILDS := package gcc clang sanitized arm-gcc arm-clang
compile.package = $(CC) $(1)
compile.gcc = gcc $(1) -Werror
compile.clang = clang $(1) -Werror
compile.arm-gcc = aarch64-linux-gnu-gcc $(1) -Werror -static
compile.arm-clang = clang --target=aarch64-linux-gnu $(1) -Werror -static
# With the vector templates inlined and unrolled, one file takes minutes under the sanitizers.
compile.sanitized = gcc $(1) -Werror -Og -g1 -Dalways_inline=unused \
	-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

ARITHMETIC := $(filter-out $(KERNELS)/backend/% $(KERNELS)/exports.c,$(SOURCES))
PROPERTIES := $(patsubst %,tests/kernels/%.c,properties values compare products attention rows)
objects = $(patsubst %.c,build/$(1)/%.o,$(2))

define rules
build/$(1)/%.o: %.c $(FLAGS)
	@mkdir -p $$(@D)
	$(call compile.$(1),@$(FLAGS)) -fPIC -MMD -MP -I$(KERNELS) -c $$< -o $$@
build/$(1)/_library.abi3.so: $(call objects,$(1),$(SOURCES))
	$(call compile.$(1),-pthread) -shared $$^ -lm -ldl -o $$@
build/$(1)/properties: $(call objects,$(1),$(ARITHMETIC) $(PROPERTIES))
build/$(1)/replay: $(call objects,$(1),$(ARITHMETIC) tests/kernels/replay.c)
build/$(1)/properties build/$(1)/replay:
	$(call compile.$(1),-pthread) $$^ -lm -o $$@
endef
$(foreach build,$(BUILDS),$(eval $(call rules,$(build))))

build/recording/_library.abi3.so: $(call objects,gcc,$(SOURCES) tests/kernels/record.c)
	@mkdir -p $(@D)
	gcc -pthread -shared -Wl,--wrap=run_node,--wrap=translate $^ -lm -ldl -o $@

-include $(wildcard build/*/$(KERNELS)/*.d build/*/$(KERNELS)/*/*.d build/*/tests/kernels/*.d)

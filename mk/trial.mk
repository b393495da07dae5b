TRIAL_BUILD := build/trial
TRIAL_RELEASED := $(CURDIR)/$(TRIAL_BUILD)/released
FIRST_RELEASE = $(shell awk 'NF && $$1 !~ /^\#/ { print $$1; exit }' testdata/releases.txt)
TRIAL_TOOLS := $(CURDIR)/sdk/js/node_modules/.bin
TRIAL_CFLAGS := -std=c99 -D_POSIX_C_SOURCE=200809L -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror
# -untimed leaves out the one check that needs an idle machine.
TRIAL_FLAGS ?=

.PHONY: trial trial-programs lint-trial

trial: trial-programs ## Play a whole game of 129 through faults, on an idle Linux machine; needs git's history, Node, Chromium, CMake and libsodium
	$(TRIAL_BUILD)/trial -chromium "$${CHROMIUM:-chromium}" $(TRIAL_FLAGS)

$(TRIAL_RELEASED)/member: test/trial/c/member.c testdata/releases.txt
	mkdir -p $(@D)
	git archive -o $(@D)/source.tar $(FIRST_RELEASE) sdk/c
	tar -xf $(@D)/source.tar -C $(@D)
	cmake -S $(@D)/sdk/c -B $(@D)/library >/dev/null
	cmake --build $(@D)/library -j 2 -- -s
	$(CC) -O2 $(TRIAL_CFLAGS) -I$(@D)/sdk/c/include -o $@ $< -L$(@D)/library -Wl,-rpath,$(@D)/library -ltickrelay

trial-programs: build c $(TRIAL_RELEASED)/member sdk/js/node_modules/.package-lock.json
	go build -o $(TRIAL_BUILD)/trial ./test/trial
	$(CC) -O2 $(TRIAL_CFLAGS) -Isdk/c/include -o $(TRIAL_BUILD)/member test/trial/c/member.c -L$(C_BUILD)/release -Wl,-rpath,$(C_BUILD)/release -ltickrelay
	$(TRIAL_TOOLS)/esbuild --bundle --format=esm --log-level=warning --outfile=$(TRIAL_BUILD)/member.js test/trial/page/member.ts

lint-trial: sdk/js/node_modules/.package-lock.json ## Run clang-tidy, tsc and eslint on the trial's members
	clang-tidy --quiet --config-file=sdk/c/.clang-tidy test/trial/c/member.c -- $(TRIAL_CFLAGS) -Isdk/c/include
	cd test/trial/page && $(TRIAL_TOOLS)/tsc && $(TRIAL_TOOLS)/eslint .

TRIAL_BUILD := build/trial
TRIAL_TOOLS := $(CURDIR)/sdk/js/node_modules/.bin
TRIAL_CFLAGS := -std=c99 -D_POSIX_C_SOURCE=200809L -Isdk/c/include -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror
# -untimed leaves out the one check that needs an idle machine.
TRIAL_FLAGS ?=

.PHONY: trial trial-programs lint-trial

trial: trial-programs ## Play a whole game of 128 through faults, on an idle Linux machine; needs Node, Chromium, CMake and libsodium
	$(TRIAL_BUILD)/trial -chromium "$${CHROMIUM:-chromium}" $(TRIAL_FLAGS)

trial-programs: build c sdk/js/node_modules/.package-lock.json
	go build -o $(TRIAL_BUILD)/trial ./test/trial
	$(CC) -O2 $(TRIAL_CFLAGS) -o $(TRIAL_BUILD)/member test/trial/c/member.c -L$(C_BUILD)/release -Wl,-rpath,$(C_BUILD)/release -ltickrelay
	$(TRIAL_TOOLS)/esbuild --bundle --format=esm --log-level=warning --outfile=$(TRIAL_BUILD)/member.js test/trial/page/member.ts

lint-trial: sdk/js/node_modules/.package-lock.json ## Run clang-tidy, tsc and eslint on the trial's members
	clang-tidy --quiet --config-file=sdk/c/.clang-tidy test/trial/c/member.c -- $(TRIAL_CFLAGS)
	cd test/trial/page && $(TRIAL_TOOLS)/tsc && $(TRIAL_TOOLS)/eslint .

/* What users of perftest and of the OSU benchmarks type, where it is not simply an option. */
#pragma once

#include "options.h"

/* Adds to the error what to use in place of this option, if either tool has it: "-p", "--mtu". */
void habit_advise(const char *spelling, struct errmsg *err);

/* Turns OSU's "[MIN:]MAX" or "MIN:" into the "MIN:MAX" of --size. */
void habit_complete_sizes(const char *text, char *sizes, size_t room);

/* Whether -m could mean perftest's MTU as well as OSU's largest size. */
bool habit_is_mtu(const char *text);

/* Whether -c is perftest's, which takes such a word. */
bool habit_is_connection(const char *word);

/* Whether -d is OSU's, which takes such a word. */
bool habit_is_accelerator(const char *word);

/* Whether this is one of the two words by which OSU places its buffers, as in "D D". */
bool habit_is_placement(const char *word);

/* What the letter of one of our options means in OSU, if that takes a number too; or NULL. */
const char *habit_meaning_in_osu(char letter);

/* Which ports a rank may use, in the light of a conclusive trial. */
#pragma once

#include "wireup/port_trial.h"

/*
 * Decides anew which of the tried ports are eligible, and gives each its network as its subnet. If
 * none is left it returns false, and `why_none` says why. If a good one is lost by a fault,
 * `warning` does.
 */
bool ports_judge(const struct port_trial *trial, struct errmsg *why_none, struct errmsg *warning);

/* Puts this rank's verdicts into a new list of its host's ports. It works after finalize too. */
void ports_recall_verdicts(struct port_summary list[], size_t count);

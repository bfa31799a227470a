#pragma once

#include "tools/audit/listing.h"

/* Prints the findings by file and line, and returns the number of those lines. Findings with no
 * line information are attributed to the listing itself, which is called `name`. */
int report_findings(Listing *listing, const char *name);

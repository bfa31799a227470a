#pragma once

#include "tools/audit/listing.h"

/* Prints the findings by file and line, and counts those lines. Where there is no line information
 * they count against the listing itself, which is called `name`. */
int report_findings(Listing *listing, const char *name);

/* Orders as text. docs/plans.md has the syntax. */
#pragma once

#include "runtime/attributes.h"
#include "runtime/order.h"

/* A summary for people, which leaves out details. */
Text describe_order(const Order *order);

void print_order(TextWriter *writer, const Order *order);
/* Reads what print_order writes, or a short form such as "halves:256", and moves `*text` past it.
 * It refuses an order that the executors cannot carry out. */
tn_status parse_order(Order *order, const char **text);

bool are_same_orders(const Order *a, const Order *b);

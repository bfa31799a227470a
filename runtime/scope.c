#include "runtime/base.h"

#include <stdlib.h>
#include <tenon/scope.h>

enum { PAGE_SLOTS = 62 };

/* Callers hold pointers to slots, so a scope grows by pages and never moves one. */
typedef struct Page {
    struct Page *older;
    int used;
    tn_tensor *slots[PAGE_SLOTS];
} Page;

struct tn_scope {
    Page *newest, first;
};

tn_status tn_scope_create(tn_scope **scope) {
    TRY(REQUIRE(scope));
    tn_scope *created = calloc(1, sizeof *created);
    if (!created) return OUT_OF_MEMORY();
    created->newest = &created->first;
    *scope = created;
    return TN_OK;
}

tn_tensor **tn_scope_slot(tn_scope *scope) {
    if (!scope) return NULL;
    if (scope->newest->used == PAGE_SLOTS) {
        Page *page = calloc(1, sizeof *page);
        if (!page) {
            set_error("out of memory");
            return NULL;
        }
        page->older = scope->newest;
        scope->newest = page;
    }
    tn_tensor **slot = &scope->newest->slots[scope->newest->used++];
    *slot = NULL;
    return slot;
}

void tn_scope_clear(tn_scope *scope) {
    while (scope) {
        Page *page = scope->newest;
        while (page->used > 0)
            tn_tensor_release(page->slots[--page->used]);
        if (!page->older) return;
        scope->newest = page->older;
        free(page);
    }
}

void tn_scope_release(tn_scope *scope) {
    tn_scope_clear(scope);
    free(scope);
}

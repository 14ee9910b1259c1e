/* What the rules on matrix products share. */
#include "analysis/products/product.h"
#include "commands/advise/rules/rule.h"

struct entry *costs_product(struct rule_costs *costs, const struct work *work)
{
    struct entry *entry = costs_work(costs, work);

    /* A product counts once, however many kernels it takes. */
    if (catalog_product(costs->run->catalog, work->product)->flags & PRODUCT_CONTINUED)
        entry->cost.count--;
    if (work->product && work_duration(work) > entry->product_ns) {
        entry->product = work->product;
        entry->product_ns = work_duration(work);
    }
    return entry;
}

const struct product_row *costliest_product(const struct rule_totals *totals)
{
    product_id id = totals->heaviest->product;

    return id ? catalog_product(totals->run->catalog, id) : NULL;
}

char *quote_costliest_product(const struct rule_totals *totals)
{
    const struct product_row *product = costliest_product(totals);
    g_autofree char *shape = product ? product_describe(product) : NULL;

    return shape ? g_strdup_printf(" The costliest has %s.", shape) : g_strdup("");
}

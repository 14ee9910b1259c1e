/* Tells kernels what cuBLAS or NCCL launched them for: a matrix product, or a collective. A graph's
 * node keeps what it was captured for. */
#pragma once

#include "ranges.h"

struct library_calls *library_calls_new(struct tables *tables, struct facts *facts,
                                        struct ranges *ranges);
void library_calls_free(struct library_calls *calls);

/* Notes a cuBLAS that the preload has no wrappers for. */
void library_calls_check_module(struct library_calls *calls, const char *path);

void library_calls_begin_product(struct library_calls *calls, const struct lane_reader *lane,
                                 const struct product_record *record);
void library_calls_add_collective(struct library_calls *calls, const struct lane_reader *lane,
                                  const struct collective_record *record);
void library_calls_end(struct library_calls *calls, const struct lane_reader *lane);

void library_calls_add_call(struct library_calls *calls, const struct lane_reader *lane,
                            const struct call_record *record);
void library_calls_add_graph_node(struct library_calls *calls, const struct lane_reader *lane,
                                  const struct graph_node_record *record);

/* Sets a row's product or collective, once its launch has been added. */
void library_calls_describe(const struct library_calls *calls, struct gpu_row *row);

void library_calls_move(struct library_calls *calls, struct catalog_copier *copier);

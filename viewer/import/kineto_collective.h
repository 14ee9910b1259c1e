/* What a PyTorch event says about a collective. */
#pragma once

#include "capture.h"
#include "kineto_record.h"

/* 0 if it says nothing. */
collective_id kineto_collective(struct capture *capture, const struct kineto_record *record);

/* Puts each member into its row when it joins, and takes it out when it leaves. */
#pragma once

#include "query/rows/state.h"

MemberListener rows_member_listener(Rows *rows);

/* The host's side of teams.cl. */
#ifndef AVK_OPENCL_TEAMS_H
#define AVK_OPENCL_TEAMS_H

extern const char avk_teams_cl[];

#endif

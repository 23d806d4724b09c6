/* The host's side of teams.cl. */
#ifndef AVK_OPENCL_TEAMS_H
#define AVK_OPENCL_TEAMS_H

enum { TEAM = 8 }; /* a program that has teams.cl names this among its constants */

extern const char avk_teams_cl[];

#endif

-- Reads the teams.
--
-- Arguments: owner, if to say whose team that is; groups (JSON), in place of those remembered for the
--   owner; remember, to store those.
-- Reply: {version ("" with no teams), teams (JSON, by name), team (the owner's)}.
-- Refusals: none.
-- Needs: teams

if arg.remember then remember_groups(arg.owner, arg.groups) end
return {
  'version', teams_version or '', 'teams', call('GET', key.teams) or '{}',
  'team', arg.owner and team_of(arg.owner, arg.groups) or '',
}

package console

import "deputy/policy"

func (c *console) people(v *visit) error {
	everyone, err := c.agent.People.List(v.Context(), v.actor)
	if err != nil {
		return err
	}
	return v.show(peoplePage(v, everyone, c.environments()))
}

func (c *console) addPerson(v *visit) error {
	accounts, err := policy.ParseAccounts(v.field("slack"), v.field("discord"))
	if err != nil {
		return err
	}
	return v.done("Registered "+v.field("name")+".", c.agent.People.Add(v.Context(), v.actor, v.field("name"), accounts...))
}

func (c *console) removePerson(v *visit) error {
	return v.done("Removed "+v.field("name")+".", c.agent.People.Remove(v.Context(), v.actor, v.field("name")))
}

func (v *visit) role() policy.Grant {
	return policy.Grant{Role: v.field("role"), Env: v.field("env"), Service: v.field("service")}
}

func (c *console) grant(v *visit) error {
	return v.done(v.field("name")+" is now "+v.role().String()+".", c.agent.People.Grant(v.Context(), v.actor, v.field("name"), v.role()))
}

func (c *console) revoke(v *visit) error {
	return v.done(v.field("name")+" is no longer "+v.role().String()+".", c.agent.People.Revoke(v.Context(), v.actor, v.field("name"), v.role()))
}

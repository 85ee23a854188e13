//! How far a rotation of the CA has been asked to go, and who has moved to the new one.

use smm_api::{CertificateHolder, Role};
use uuid::Uuid;

use super::database::Db;
use super::identities::Identity;
use super::logins::LoginRow;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RotationStep {
    Started,
    Finished,
}

impl Db<'_> {
    /// `fingerprint` is that of the CA to be replaced.
    pub fn rotation_step(&self, fingerprint: &str) -> Result<Option<RotationStep>> {
        let sql = "SELECT is_finished FROM ca_rotations WHERE fingerprint = ?1";
        let step =
            |is_finished| if is_finished { RotationStep::Finished } else { RotationStep::Started };
        Ok(self.one(sql, [fingerprint], |row| row.get(0))?.map(step))
    }

    /// How many rotations have been started, and how many finished.
    pub fn count_rotations(&self) -> Result<(u64, u64)> {
        let sql = "SELECT count(*), count(*) FILTER (WHERE is_finished) FROM ca_rotations";
        Ok(self.one(sql, [], |row| row.try_into())?.unwrap_or_default())
    }

    pub fn start_rotation(&self, fingerprint: &str) -> Result<()> {
        self.run("INSERT INTO ca_rotations VALUES (?1, false)", [fingerprint])?;
        self.run("INSERT INTO ca_old_codes SELECT token_hash FROM codes WHERE true ON CONFLICT DO NOTHING", [])?;
        self.forget_moves()
    }

    /// Whoever has the old CA's key and a backup could work out its codes, so they end with it.
    pub fn finish_rotation(&self, fingerprint: &str) -> Result<()> {
        self.run("INSERT INTO ca_rotations VALUES (?1, true) ON CONFLICT (fingerprint) DO UPDATE SET is_finished = true", [fingerprint])?;
        self.run(
            "DELETE FROM codes WHERE token_hash IN (SELECT token_hash FROM ca_old_codes)",
            [],
        )?;
        self.run("DELETE FROM ca_old_codes", [])
    }

    pub fn has_moved(&self, enrolment: Uuid) -> Result<bool> {
        let sql = "SELECT 1 FROM ca_moves WHERE enrolment = ?1";
        Ok(self.one(sql, [enrolment.to_string()], |_| Ok(()))?.is_some())
    }

    pub fn note_move(&self, enrolment: Uuid, has_moved: bool) -> Result<()> {
        let sql = match has_moved {
            true => "INSERT INTO ca_moves VALUES (?1) ON CONFLICT DO NOTHING",
            false => "DELETE FROM ca_moves WHERE enrolment = ?1",
        };
        self.run(sql, [enrolment.to_string()])
    }

    pub fn forget_moves(&self) -> Result<()> {
        self.run("DELETE FROM ca_moves", [])
    }

    /// How many holders of a certificate have moved, and those who have not.
    pub fn moves(&self) -> Result<(usize, Vec<CertificateHolder>)> {
        let (mut moved, mut waiting) = (0, Vec::new());
        for (enrolment, holder) in self.certificate_holders()? {
            match self.has_moved(enrolment)? {
                true => moved += 1,
                false => waiting.push(holder),
            }
        }
        Ok((moved, waiting))
    }

    /// Those of operators and automations that hold only a certificate of the old CA.
    pub fn unmoved_logins(&self) -> Result<Vec<LoginRow>> {
        let mut logins = Vec::new();
        for (enrolment, holder) in self.certificate_holders()? {
            if holder.role != Role::Agent && !self.has_moved(enrolment)? {
                logins.extend(self.login(enrolment)?);
            }
        }
        Ok(logins)
    }

    /// A login that has expired is over, but an agent may still renew, and a provider vouch again.
    fn certificate_holders(&self) -> Result<Vec<(Uuid, CertificateHolder)>> {
        let agents = self.nodes()?.into_iter().map(|node| self.identity(true, &node.id));
        let agents = agents.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let mut holders = Vec::new();
        for Identity { principal, logins, .. } in agents.chain(self.devices()?) {
            let (role, name) = (principal.role, principal.name);
            let may_return = |it: &LoginRow| {
                role == Role::Agent || (it.has_refresh_token && self.now <= it.expires_at)
            };
            for login in logins
                .iter()
                .filter(|it| !it.is_revoked && (it.is_in_use(self.now) || may_return(it)))
            {
                if !self.is_in_browser(login.enrolment)? {
                    holders.push((
                        login.enrolment,
                        CertificateHolder {
                            role,
                            name: name.clone(),
                            device: (logins.len() > 1).then(|| login.label.clone()),
                            expires_at: Some(login.expires_at),
                        },
                    ));
                }
            }
        }
        Ok(holders)
    }
}

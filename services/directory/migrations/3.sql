ALTER TABLE users ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
ALTER TABLE clients ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
ALTER TABLE tokens ADD COLUMN allow_review BIGINT NOT NULL DEFAULT 0;
ALTER TABLE invitations ADD COLUMN created_by BIGINT;

-- Incremented by each deactivation. Signed links that carry no epoch count as epoch 0.
ALTER TABLE users ADD COLUMN link_epoch BIGINT NOT NULL DEFAULT 0;
UPDATE users SET link_epoch = 1 WHERE active = 0;

-- Identity providers' accounts, each bound to a user at its first sign-in.
CREATE TABLE identities (
    user_id BIGINT NOT NULL REFERENCES users (id),
    issuer TEXT NOT NULL,
    audience TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (user_id, issuer, audience),
    UNIQUE (issuer, audience, subject)
);

-- When each generation of an app's refresh token was replaced. Rows are kept for the grace period.
CREATE TABLE refresh_rotations (
    token_id BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    rotated_at BIGINT NOT NULL,
    PRIMARY KEY (token_id, generation)
);
-- An app's token expires 60 days after its last rotation.
INSERT INTO refresh_rotations
SELECT id, generation - 1, expires_at - 5184000000000 FROM tokens WHERE generation > 0 AND revoked = 0;
